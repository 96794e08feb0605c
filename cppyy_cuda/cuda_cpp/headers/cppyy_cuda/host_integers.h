// Replaces a header of the host in a .cu file, as device code may have had these names through it.
#pragma once

#include <cstdint>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;
