// The compiler's own header. NVRTC has va_list and its macros built in.
#pragma once
#define __GNUC_VA_LIST
#define _VA_LIST_DEFINED
typedef va_list __gnuc_va_list;
