// The line that a program would print for --version.
const char version[] = "built on " __DATE__ " at " __TIME__;
