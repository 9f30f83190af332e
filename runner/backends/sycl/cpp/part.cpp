// What dpctl does not offer of SYCL. part.py builds this with g++ when a cell first needs it, and
// declares the functions that have C linkage. It is host code alone, in one unit because SYCL's
// headers take seconds to read.
#include "compiler.hpp"
#include "objects.hpp"
#include "steps.hpp"
