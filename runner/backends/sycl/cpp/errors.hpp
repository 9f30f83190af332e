// No exception may reach C or Python. A function that fails keeps the message for `last_error`.
#pragma once
#include <mutex>
#include <string>
#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

// One for all threads, since a lane may fail in another thread than the one that asks.
static std::string latest_error;
static std::mutex error_lock;

template <class Work, class Result = std::invoke_result_t<Work>>
Result guarded(Work work, Result failure = {}) {
    try {
        return work();
    } catch (const std::exception &error) {
        std::lock_guard held(error_lock);
        latest_error = error.what();
        return failure;
    }
}

extern "C" const char *last_error() { return latest_error.c_str(); }
