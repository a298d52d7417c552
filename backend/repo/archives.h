// Ownership, errors and locale for libarchive.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <string>

#include "backend/base/escape.h"

namespace glovebox::repo {

using ArchivePtr = std::unique_ptr<archive, int (*)(archive*)>;
using ArchiveEntryPtr = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

inline std::string ArchiveError(archive* handle) {
  const char* message = archive_error_string(handle);
  return message != nullptr ? Printable(message) : "unknown error";
}

// A regular file's header, with a fixed mode, owner and time.
inline ArchiveEntryPtr FileHeader(const std::string& name, size_t size) {
  ArchiveEntryPtr entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  return entry;
}

// libarchive converts names through the locale. While this lives, the thread's is UTF-8.
class Utf8Locale {
 public:
  Utf8Locale()
      : locale_(newlocale(LC_CTYPE_MASK, "C.utf8", nullptr)), before_(uselocale(locale_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (locale_ != nullptr) freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t before_;
};

}  // namespace glovebox::repo
