#pragma once
#include "arrays.h"

PyObject *shortcut(PyObject *module, PyObject *args);
