// NVRTC has size_t, NULL, printf, assert, malloc, free, memcpy and memset built in.
#pragma once
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ptrdiff_t ssize_t;
#define register
#define RAND_MAX 2147483647
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
