// The special functions of <cmath>, which are slow to parse and so come only with code that names one.
#include <cmath>
#include <bits/specfun.h>
