#include "backend/base/digest.h"

#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "backend/base/fd.h"

namespace glovebox {
namespace {

// These calls fail only without memory or a kernel, and a wrong digest or id must never be used.
void Require(bool succeeded) {
  if (!succeeded) std::abort();
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // EVP_sha256() would be looked up anew each time, which costs more than hashing a record.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Require(context_ && EVP_DigestInit_ex(context_.get(), kAlgorithm, nullptr) == 1);
}

void Sha256::Add(absl::string_view bytes) {
  Require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::Finish() {
  std::string digest(32, '\0');
  auto* out = reinterpret_cast<unsigned char*>(digest.data());
  Require(EVP_DigestFinal_ex(context_.get(), out, nullptr) == 1);
  return absl::BytesToHexString(digest);
}

std::string Sha256Hex(absl::string_view bytes) {
  Sha256 hash;
  hash.Add(bytes);
  return hash.Finish();
}

absl::StatusOr<std::string> Sha256OfFile(int fd) {
  Sha256 hash;
  GB_RETURN_IF_ERROR(Drain(fd, [&](absl::string_view part) {
    hash.Add(part);
    return absl::OkStatus();
  }));
  return hash.Finish();
}

std::string RandomHex(size_t digits) {
  std::array<char, 32> bytes{};
  Require(getentropy(bytes.data(), bytes.size()) == 0);
  return absl::BytesToHexString({bytes.data(), bytes.size()}).substr(0, digits);
}

bool IsHex(absl::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

}  // namespace glovebox
