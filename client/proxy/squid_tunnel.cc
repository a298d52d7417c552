// The tunnel of a provisioning stage, which ends in Squid.
#include <set>

#include "backend/base/errors.h"
#include "backend/base/units.h"
#include "client/proxy/squid.h"
#include "client/proxy/tunnel.h"

namespace glovebox::proxy {
namespace {

class SquidService : public Service {
 public:
  SquidService(std::unique_ptr<Squid> squid, Tunnel::OnDenial on_denial, uint64_t max_bytes)
      : squid_(std::move(squid)), on_denial_(std::move(on_denial)), max_bytes_(max_bytes) {}

  absl::StatusOr<Fd> Connect(uint64_t id) override {
    last_tag_ = last_tag_ % UINT16_MAX + 1;
    ids_[last_tag_] = id;
    return squid_->Connect(last_tag_);
  }

  int records() const override { return squid_->log(); }

  absl::StatusOr<std::vector<v1::TunnelRequest>> ReadRecords() override {
    constexpr size_t kMostDenialsShown = 50;
    GB_ASSIGN_OR_RETURN(const std::vector<v1::ProxyRecord> records, squid_->ReadRecords());
    std::vector<v1::TunnelRequest> messages;
    for (const v1::ProxyRecord& record : records) {
      v1::ProxyRecord& passed = *messages.emplace_back().mutable_record() = record;
      passed.set_connection(ids_[static_cast<uint16_t>(record.connection())]);
      if (record.denial().empty() || shown_.size() == kMostDenialsShown) continue;
      const auto [text, first] = shown_.insert(absl::StrCat(
          "the proxy refused ", record.host(), ":", record.port(), ": ", record.denial()));
      if (first) on_denial_(*text);
    }
    return messages;
  }

  // The daemon has a limit too, but a worker that was taken over would not keep to it.
  absl::Status CheckTraffic(uint64_t bytes) const override {
    if (bytes <= max_bytes_) return absl::OkStatus();
    return Error(Reason::kTooLarge, "the proxy has carried more than ", FormatBytes(max_bytes_),
                 "; raise max_traffic in the recipe");
  }

  void Stop() override { squid_->Stop(); }

 private:
  const std::unique_ptr<Squid> squid_;
  const Tunnel::OnDenial on_denial_;
  const uint64_t max_bytes_;
  uint16_t last_tag_ = 0;
  std::map<uint16_t, uint64_t> ids_;  // By tag.
  std::set<std::string> shown_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tunnel>> Tunnel::Open(client::Client& client,
                                                     const std::string& session_id,
                                                     const Policy& policy, OnDenial on_denial) {
  GB_ASSIGN_OR_RETURN(std::unique_ptr<Squid> squid, Squid::Start(policy));
  GB_ASSIGN_OR_RETURN(std::unique_ptr<client::TunnelCall> call, client.OpenTunnel(session_id));
  return std::make_unique<Tunnel>(
      std::make_unique<SquidService>(std::move(squid), std::move(on_denial), policy.max_bytes),
      std::move(call));
}

}  // namespace glovebox::proxy
