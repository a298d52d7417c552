#include "backend/base/multiplexer.h"

#include <endian.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace glovebox {
namespace {

using Kind = Segment::Kind;

// The kind, the connection and the credit, big-endian.
constexpr size_t kHeaderBytes = 13;

}  // namespace

std::string EncodeSegment(const Segment& segment) {
  std::string bytes(kHeaderBytes, static_cast<char>(segment.kind));
  const uint64_t connection = htobe64(segment.connection);
  const uint32_t credit = htobe32(segment.credit);
  std::memcpy(&bytes[1], &connection, sizeof connection);
  std::memcpy(&bytes[9], &credit, sizeof credit);
  return bytes + segment.data;
}

std::optional<Segment> DecodeSegment(absl::string_view bytes) {
  if (bytes.size() < kHeaderBytes || bytes.size() > kHeaderBytes + kSegmentWindowBytes)
    return std::nullopt;
  Segment segment{static_cast<Kind>(bytes[0]), 0, std::string(bytes.substr(kHeaderBytes))};
  if (segment.kind < Kind::kOpen || segment.kind > Kind::kReset) return std::nullopt;
  std::memcpy(&segment.connection, &bytes[1], sizeof segment.connection);
  std::memcpy(&segment.credit, &bytes[9], sizeof segment.credit);
  segment.connection = be64toh(segment.connection);
  segment.credit = be32toh(segment.credit);
  return segment;
}

void Multiplexer::Add(uint64_t id, Fd socket) {
  SetNonBlocking(socket.get());
  connections_.insert_or_assign(id, Connection{std::move(socket)});
}

void Multiplexer::Receive(const Segment& segment) {
  const auto at = connections_.find(segment.connection);
  if (at == connections_.end()) return;  // It crossed this end's reset.
  Connection& connection = at->second;
  bool sound = segment.kind != Kind::kOpen;
  if (segment.kind == Kind::kReset) {
    connections_.erase(at);
    return;
  }
  if (segment.kind == Kind::kCredit) {
    sound = segment.credit <= kSegmentWindowBytes - connection.credit;
    if (sound) connection.credit += segment.credit;
  } else if (segment.kind == Kind::kData) {
    connection.unwritten += segment.data;
    sound = !connection.peer_ended && connection.unwritten.size() <= kSegmentWindowBytes;
  } else if (segment.kind == Kind::kEnd) {
    connection.peer_ended = true;
  }
  Settle(at, sound && Write(at->first, connection));
}

void Multiplexer::AddPolls(std::vector<pollfd>& fds) const {
  for (const auto& [id, connection] : connections_) {
    const bool reads = !connection.read_ended && connection.credit != 0;
    const auto events =
        static_cast<int16_t>((reads ? POLLIN : 0) | (connection.unwritten.empty() ? 0 : POLLOUT));
    fds.push_back({events != 0 ? connection.socket.get() : -1, events, 0});
  }
}

void Multiplexer::Service(const pollfd* fds) {
  for (auto next = connections_.begin(); next != connections_.end(); ++fds) {
    const auto at = next++;
    if (fds->revents != 0) Settle(at, Read(at->first, at->second) && Write(at->first, at->second));
  }
}

bool Multiplexer::Read(uint64_t id, Connection& connection) {
  if (connection.read_ended || connection.credit == 0) return true;
  std::string data(std::min<size_t>(connection.credit, 65536), '\0');
  const ssize_t count = recv(connection.socket.get(), data.data(), data.size(), 0);
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  data.resize(static_cast<size_t>(count));
  connection.credit -= static_cast<uint32_t>(count);
  connection.read_ended = count == 0;
  send_({count == 0 ? Kind::kEnd : Kind::kData, id, std::move(data)});
  return true;
}

bool Multiplexer::Write(uint64_t id, Connection& connection) {
  std::string& unwritten = connection.unwritten;
  if (!unwritten.empty()) {
    const ssize_t count =
        send(connection.socket.get(), unwritten.data(), unwritten.size(), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN || errno == EINTR;
    unwritten.erase(0, static_cast<size_t>(count));
    connection.owed += static_cast<uint32_t>(count);
  }
  if (connection.owed >= kSegmentWindowBytes / 4)
    send_({Kind::kCredit, id, "", std::exchange(connection.owed, 0)});
  if (connection.peer_ended && unwritten.empty()) shutdown(connection.socket.get(), SHUT_WR);
  return true;
}

void Multiplexer::Settle(Connections::iterator at, bool sound) {
  const Connection& connection = at->second;
  if (!sound) send_({Kind::kReset, at->first});
  if (!sound || (connection.read_ended && connection.peer_ended && connection.unwritten.empty()))
    connections_.erase(at);
}

}  // namespace glovebox
