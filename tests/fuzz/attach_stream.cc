// The engine's multiplexed stream. The first byte is the size of the pieces in which it arrives.
#include <tuple>

#include "backend/engine/attach.h"
#include "tests/fuzz/fuzz.h"

namespace glovebox::fuzz {

void Try(absl::string_view input) {
  if (input.empty()) return;
  const absl::string_view stream = input.substr(1);
  const auto feed = [&](size_t piece) {
    engine::Demultiplexer demultiplexer;
    std::string out;
    std::string err;
    bool ok = true;
    for (size_t at = 0; ok && at < stream.size(); at += piece)
      ok = demultiplexer.Feed(stream.substr(at, piece), out, err).ok();
    Require(out.size() + err.size() <= stream.size(), "no more comes out than went in");
    return std::tuple(ok, out, err);
  };
  Require(feed(1 + static_cast<uint8_t>(input[0])) == feed(input.size()),
          "how it is cut does not matter");
}

}  // namespace glovebox::fuzz
