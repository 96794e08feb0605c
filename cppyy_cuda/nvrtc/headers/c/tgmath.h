// Each of its macros chooses a function by the types of its arguments.
#error the device has no <tgmath.h>
