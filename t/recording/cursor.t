# Cursors on recordings of programs, of Linux and of worlds.
use v5.36;
use lib 't/lib';
use LinuxGuest;

exec_lua('t/recording/scripts/cursor.lua');
