#include "client/proxy/tunnel.h"

#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <set>

#include "backend/base/errors.h"
#include "backend/base/multiplexer.h"
#include "backend/base/units.h"
#include "client/proxy/squid.h"

namespace glovebox::proxy {
namespace {

// For all of a session's commands. Squid needs two descriptors for each.
constexpr size_t kMostAtOnce = 8 * kMostConnections;
constexpr size_t kMostWaiting = 16;
constexpr size_t kMostDenialsShown = 50;

}  // namespace

// Run moves all the data, and makes all the call's writes. A second thread only reads the call.
class Tunnel::Relay {
 public:
  Relay(std::unique_ptr<Squid> squid, std::unique_ptr<client::TunnelCall> call, OnDenial on_denial,
        uint64_t max_bytes)
      : squid_(std::move(squid)),
        call_(std::move(call)),
        on_denial_(std::move(on_denial)),
        max_bytes_(max_bytes) {}

  absl::Status Run() {
    std::future<void> reader = std::async(std::launch::async, [this] { ReadCall(); });
    absl::Status status;
    while (status.ok() && !stopping_) status = Step();
    Stop();
    // Squid logs a connection when that ends, so the last records come as it exits.
    connections_.Clear();
    squid_->Stop();
    while (PassRecords().ok()) {
    }
    call_->WritesDone();
    if (reader.wait_for(std::chrono::seconds(60)) != std::future_status::ready) call_->Cancel();
    reader.wait();
    status.Update(call_->Finish());
    return status;
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    taken_.notify_all();
    eventfd_write(wakeup_.get(), 1);
  }

 private:
  void ReadCall() {
    for (v1::TunnelResponse message; call_->Read(message);) {
      if (!message.has_segment()) Stop();
      std::unique_lock lock(mutex_);
      taken_.wait(lock, [&] { return stopping_ || waiting_.size() < kMostWaiting; });
      if (stopping_) continue;
      waiting_.push_back(SegmentOf(message.segment()));
      eventfd_write(wakeup_.get(), 1);
    }
    Stop();
  }

  absl::Status Step() {
    std::vector<pollfd> fds = {{wakeup_.get(), POLLIN, 0}, {squid_->log(), POLLIN, 0}};
    connections_.AddPolls(fds);
    if (poll(fds.data(), fds.size(), -1) < 0)
      return errno == EINTR ? absl::OkStatus() : SystemError(errno, "poll");
    connections_.Service(fds.data() + 2);
    if (fds[1].revents != 0) GB_RETURN_IF_ERROR(PassRecords());
    if (eventfd_t ignored = 0; fds[0].revents != 0) eventfd_read(wakeup_.get(), &ignored);
    std::unique_lock lock(mutex_);
    const std::deque<Segment> segments = std::exchange(waiting_, {});
    taken_.notify_all();
    lock.unlock();
    for (const Segment& segment : segments) {
      if (segment.kind == Segment::Kind::kOpen) {
        Dial(segment.connection);
      } else {
        bytes_ += segment.data.size();
        connections_.Receive(segment);
      }
    }
    // The daemon has a limit too, but a worker that was taken over would not keep to it.
    if (bytes_ <= max_bytes_) return absl::OkStatus();
    return Error(Reason::kTooLarge, "the proxy has carried more than ", FormatBytes(max_bytes_),
                 "; raise max_traffic in the recipe");
  }

  void Dial(uint64_t id) {
    last_tag_ = last_tag_ % UINT16_MAX + 1;
    absl::StatusOr<Fd> socket = connections_.size() < kMostAtOnce
                                    ? squid_->Connect(last_tag_)
                                    : absl::ResourceExhaustedError("");
    if (!socket.ok()) return Send({Segment::Kind::kReset, id});
    ids_[last_tag_] = id;
    connections_.Add(id, *std::move(socket));
  }

  // A call that has ended is the reader's to notice.
  void Send(Segment segment) {
    bytes_ += segment.data.size();
    v1::TunnelRequest message;
    FillMessage(std::move(segment), *message.mutable_segment());
    call_->Write(message);
  }

  absl::Status PassRecords() {
    GB_ASSIGN_OR_RETURN(const std::vector<v1::ProxyRecord> records, squid_->ReadRecords());
    for (const v1::ProxyRecord& record : records) {
      v1::TunnelRequest message;
      *message.mutable_record() = record;
      message.mutable_record()->set_connection(ids_[static_cast<uint16_t>(record.connection())]);
      call_->Write(message);
      if (record.denial().empty() || shown_.size() == kMostDenialsShown) continue;
      const auto [text, first] = shown_.insert(absl::StrCat(
          "the proxy refused ", record.host(), ":", record.port(), ": ", record.denial()));
      if (first) on_denial_(*text);
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<Squid> squid_;
  const std::unique_ptr<client::TunnelCall> call_;
  const OnDenial on_denial_;
  const uint64_t max_bytes_;
  uint64_t bytes_ = 0;
  const Fd wakeup_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Multiplexer connections_{[this](Segment segment) { Send(std::move(segment)); }};
  uint16_t last_tag_ = 0;
  std::map<uint16_t, uint64_t> ids_;  // By tag.
  std::set<std::string> shown_;

  std::mutex mutex_;
  std::condition_variable taken_;
  std::deque<Segment> waiting_;
  std::atomic<bool> stopping_ = false;
};

Tunnel::Tunnel() = default;
Tunnel::~Tunnel() { Close().IgnoreError(); }

absl::StatusOr<std::unique_ptr<Tunnel>> Tunnel::Open(client::Client& client,
                                                     const std::string& session_id,
                                                     const Policy& policy, OnDenial on_denial) {
  GB_ASSIGN_OR_RETURN(std::unique_ptr<Squid> squid, Squid::Start(policy));
  GB_ASSIGN_OR_RETURN(std::unique_ptr<client::TunnelCall> call, client.OpenTunnel(session_id));
  std::unique_ptr<Tunnel> tunnel(new Tunnel());
  tunnel->relay_ = std::make_unique<Relay>(std::move(squid), std::move(call), std::move(on_denial),
                                           policy.max_bytes);
  tunnel->result_ =
      std::async(std::launch::async, [relay = tunnel->relay_.get()] { return relay->Run(); });
  return tunnel;
}

absl::Status Tunnel::Close() {
  relay_->Stop();
  return result_.get();
}

}  // namespace glovebox::proxy
