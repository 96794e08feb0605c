// libstdc++'s handlers only clean up and throw again, and nothing unwinds on the device.
#pragma once
#define __try if (true)
#define __catch(error) if (false)
#define __throw_exception_again
