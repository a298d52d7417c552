// Subcommands that start, list and stop worker VMs on this machine.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommands.h"
#include "client/worker/local.h"

namespace glovebox::cli {
namespace {

using nlohmann::json;

std::string CacheFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache != '\0') return absl::StrCat(cache, "/glovebox");
  return absl::StrCat(home != nullptr ? home : ".", "/.cache/glovebox");
}

class WorkerFlags {
 public:
  // With `boots`, also the flags of the subcommands that start a VM.
  WorkerFlags(Invocation& in, bool boots) {
    in.Text("--home", "DIR", options_.home,
            "For workers' keys, cached disks and logs. Default: $GLOVEBOX_WORKER_HOME",
            "GLOVEBOX_WORKER_HOME");
    if (!boots) return;
    in.List("--image", "ARCHIVE", spec.image_archives,
            "An image to allow, from `docker save` or OCI; may be repeated");
    in.Text("--vm-image", "DIR", options_.vm_image,
            "From deploy/vm/build. Default: $GLOVEBOX_VM_IMAGE, or the latest",
            "GLOVEBOX_VM_IMAGE");
    in.Size("--memory", spec.memory_bytes, "The VM's memory. Default: 4G");
    in.Count("--cpus", spec.cpus, "The VM's CPUs. Default: 2");
    in.Size("--disk", spec.disk_bytes, "Room for the job's files. Default: 16G");
    in.Duration("--lifetime", spec.lifetime,
                "Destroy the VM after this long, whatever it does. Default: 6h");
    in.Switch("--processes", spec.processes,
              "Let sessions have named processes and a shared loopback");
    in.Switch("--provisioning", spec.provisioning,
              "Let sessions be provisioned through a proxy on this machine");
    in.Text("--listen", "IP", options_.listen, "Where to publish its port. Default: 127.0.0.1");
  }

  worker::LocalWorkers Workers() {
    options_.home = std::filesystem::absolute(options_.home.empty() ? CacheFolder() + "/worker"
                                                                    : options_.home);
    if (options_.vm_image.empty()) options_.vm_image = CacheFolder() + "/vm/current";
    options_.progress = Note;
    return worker::LocalWorkers(options_);
  }

  worker::WorkerSpec spec;

 private:
  worker::LocalOptions options_;
};

absl::StatusOr<int> PrintValue(const json& value) {
  return Print(value.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
}

json Describe(const worker::Worker& worker) {
  return {{"id", worker.id},
          {"address", worker.endpoint.address},
          {"tls_dir", worker.endpoint.tls_folder},
          {"images", worker.images}};
}

absl::StatusOr<int> Start(Invocation& in) {
  WorkerFlags flags(in, true);
  std::string task_id;
  in.Text("--task-id", "ID", task_id, "The GLOVEBOX_TASK_ID to print. Default: the worker's id");
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  Interrupts interrupts;
  const auto watch = interrupts.Watch([] {});
  worker::LocalWorkers workers = flags.Workers();
  GB_ASSIGN_OR_RETURN(const worker::Worker worker,
                      workers.Acquire(flags.spec, interrupts.AsDeadline()));

  if (task_id.empty()) task_id = worker.id;
  const std::string tls = ShellWord(worker.endpoint.tls_folder);
  Note(absl::StrCat(worker.id, " is serving, with no waivers. To look at it: grpcurl -cacert ", tls,
                    "/ca.crt -cert ", tls, "/client.crt -key ", tls, "/client.key -authority ",
                    client::kWorkerName, " ", worker.endpoint.address, " list"));
  // An agent must not carry on with another daemon's socket.
  const char* stale =
      std::getenv("GLOVEBOX_AGENT_ADDRESS") != nullptr ? "export GLOVEBOX_AGENT_ADDRESS=\n" : "";
  json description = Describe(worker);
  description["task_id"] = task_id;
  absl::StatusOr<int> status =
      in.json()
          ? PrintValue(description)
          : Print(absl::StrCat("export GLOVEBOX_WORKER=", worker.id, "\nexport GLOVEBOX_ADDRESS=",
                               worker.endpoint.address, "\nexport GLOVEBOX_TLS_DIR=", tls,
                               "\nexport GLOVEBOX_IMAGE=", ShellWord(worker.images.front()),
                               "\nexport GLOVEBOX_TASK_ID=", ShellWord(task_id), "\n", stale));
  if (!status.ok()) workers.Release(worker.id).IgnoreError();  // No one has learnt of it.
  return status;
}

absl::StatusOr<int> Preload(Invocation& in) {
  WorkerFlags flags(in, true);
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  Interrupts interrupts;
  const auto watch = interrupts.Watch([] {});
  GB_ASSIGN_OR_RETURN(const worker::ImageDisk disk,
                      flags.Workers().Preload(flags.spec, interrupts.AsDeadline()));
  std::string lines;
  for (const std::string& pin : disk.pins) absl::StrAppend(&lines, pin, "\n");
  return in.json() ? PrintValue({{"images", disk.pins}}) : Print(lines);
}

absl::StatusOr<int> Stop(Invocation& in) {
  WorkerFlags flags(in, false);
  GB_ASSIGN_OR_RETURN(const auto ids, in.Parse(1, SIZE_MAX));
  worker::LocalWorkers workers = flags.Workers();
  absl::Status status;
  for (const std::string& id : ids) status.Update(workers.Release(id));
  GB_RETURN_IF_ERROR(status);
  return in.json() ? PrintValue(json::object()) : 0;
}

absl::StatusOr<int> List(Invocation& in) {
  WorkerFlags flags(in, false);
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  json all = json::array();
  std::string rows;
  for (const worker::Worker& worker : flags.Workers().List()) {
    all.push_back(Describe(worker));
    absl::StrAppend(&rows, worker.id, "\t", worker.endpoint.address, "\t",
                    Printable(worker.endpoint.tls_folder), "\n");
  }
  return in.json() ? PrintValue({{"workers", all}}) : Print(rows);
}

}  // namespace

const Subcommand kWorkerStart = {"worker start", "--image ARCHIVE [FLAGS]",
                                 "Boot a disposable VM for one job, and print how to reach it",
                                 R"sh(
It prints `export` lines once the VM serves. The first start with an image loads it onto a cached
disk; later ones only boot. The VM and its storage vanish after its job's end and grace period, at
`glovebox finish --now` or `glovebox worker stop`, or at the end of its lifetime.

  worker=$(glovebox worker start --image task.tar) && eval "$worker"
)sh",
                                 Start};

const Subcommand kWorkerPreload = {"worker preload", "--image ARCHIVE [FLAGS]",
                                   "Make the cached disk for some images ahead of time", R"(
It prints the images' pins. `worker start` with the same archives, in the same order, uses the disk.
)",
                                   Preload};

const Subcommand kWorkerStop = {"worker stop", "WORKER...",
                                "Destroy worker VMs and their storage at once", R"(
Take the patch first. Stopping a worker that is already gone is fine.
)",
                                Stop};

const Subcommand kWorkerList = {"worker list", "", "List the worker VMs that are running", R"(
Each row has a worker's id, its address and the folder with its client's keys.
)",
                                List};

}  // namespace glovebox::cli
