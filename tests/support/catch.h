// Catch2, in version 2's spelling. Debian 12 has that version, and Debian 13 has version 3.
#pragma once

#if __has_include(<catch2/catch.hpp>)
#include <catch2/catch.hpp>
#else
#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <catch2/matchers/catch_matchers_vector.hpp>

namespace Catch {
using Matchers::EndsWith;
using Matchers::StartsWith;
using Matchers::UnorderedEquals;
using Matchers::VectorContains;
inline auto Contains(const std::string& text) { return Matchers::ContainsSubstring(text); }
inline unsigned rngSeed() { return getSeed(); }
}  // namespace Catch
#endif
