// Turns libstdc++'s own try and catch into plain code. Its handlers only clean up and throw again, and nothing unwinds
// on the device.
#ifndef _EXCEPTION_DEFINES_H
#define _EXCEPTION_DEFINES_H 1
#define __try if (true)
#define __catch(error) if (false)
#define __throw_exception_again
#endif
