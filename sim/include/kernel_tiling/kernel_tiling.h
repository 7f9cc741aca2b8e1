// The vendor keeps the tiling structs of its matrix and normalisation routines here. The vector API
// has none, but nearly every kernel includes this file.
#pragma once

#include <cstdint>
