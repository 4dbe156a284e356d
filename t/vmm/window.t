use v5.36;
use lib 't/lib';
use LinuxGuest;

exec_lua('t/vmm/scripts/window.lua');
