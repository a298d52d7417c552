// Macros that pass an error up. Abseil has none of its own.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define GB_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status gb_status = (expression); !gb_status.ok()) { \
      return gb_status;                                           \
    }                                                             \
  } while (false)

// `target` is a declaration or an lvalue. Expands to several statements.
#define GB_ASSIGN_OR_RETURN(target, expression) \
  GB_ASSIGN_OR_RETURN_AS(GB_CONCAT(gb_value_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot be parenthesised.
#define GB_ASSIGN_OR_RETURN_AS(value, target, expression) \
  auto value = (expression);                              \
  if (!value.ok()) return std::move(value).status();      \
  target = *std::move(value)
// NOLINTEND(bugprone-macro-parentheses)

#define GB_CONCAT(a, b) GB_CONCAT_EXPANDED(a, b)
#define GB_CONCAT_EXPANDED(a, b) a##b
