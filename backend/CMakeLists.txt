gb_library(gb_base
  SOURCES base/audit_chain.cc base/deadline.cc base/digest.cc base/errors.cc base/escape.cc
          base/fd.cc base/json_bounds.cc base/lines.cc base/multiplexer.cc base/paths.cc
          base/segment_inbox.cc base/subprocess.cc base/temp_folder.cc base/units.cc
  DEPS absl::cord absl::statusor absl::strings absl::time OpenSSL::Crypto Threads::Threads)
gb_library(gb_repo
  SOURCES repo/admission.cc repo/apply.cc repo/attributes.cc repo/blob_reader.cc repo/blobs.cc
          repo/bundle.cc repo/data_only.cc repo/diff.cc repo/fingerprint.cc repo/git.cc repo/git_folder.cc
          repo/git_program.cc repo/ignore.cc repo/lfs.cc repo/local.cc repo/materialise.cc
          repo/pack.cc repo/scan.cc repo/sha1.cc repo/snapshot.cc repo/source.cc repo/stat_cache.cc
          repo/tree.cc repo/work_tree.cc
  DEPS gb_base gb_messages absl::flat_hash_map PkgConfig::GIT2 LibArchive::LibArchive ZLIB::ZLIB)

if(NOT GLOVEBOX_PROGRAMS)
  return()
endif()

gb_library(gb_toml SOURCES base/toml_table.cc DEPS gb_base tomlplusplus::tomlplusplus)
gb_proto_library(gb_wire_messages ROOT ${PROJECT_SOURCE_DIR}
  PROTOS backend/wire/guest backend/wire/toolbox DEPS gb_messages)
gb_library(gb_wire SOURCES wire/frames.cc wire/listing.cc wire/observe.cc
  DEPS gb_base gb_wire_messages)
gb_library(gb_search SOURCES search/ripgrep.cc DEPS gb_base gb_messages)

gb_library(gb_sandbox
  SOURCES sandbox/environment.cc sandbox/limits.cc sandbox/output.cc sandbox/settings.cc
          sandbox/shell.cc sandbox/waivers.cc
  DEPS gb_base gb_messages)
gb_library(gb_engine
  SOURCES engine/attach.cc engine/engine.cc engine/http.cc engine/removal.cc
  DEPS gb_base CURL::libcurl nlohmann_json::nlohmann_json)
gb_library(gb_docker
  SOURCES docker/channel.cc docker/command_run.cc docker/confinement.cc docker/gates.cc
          docker/guest_files.cc docker/helper_runs.cc docker/image_files.cc docker/image_tools.cc
          docker/images.cc docker/importer.cc docker/launcher.cc docker/pool.cc
          docker/provider.cc docker/runs.cc docker/runtimes.cc docker/scope.cc
          docker/session.cc docker/spec.cc docker/storage.cc
          docker/toolbox_client.cc docker/work_queue.cc docker/workspace_lock.cc
  DEPS gb_sandbox gb_engine gb_search gb_wire spdlog::spdlog)

add_executable(glovebox-init init/helpers.cc init/image_report.cc init/main.cc init/pause.cc
  init/protect.cc init/proxy_port.cc init/spawn.cc init/spool.cc init/supervisor.cc init/usage.cc)
# By file, not by target, which would bring shared libraries along.
add_dependencies(glovebox-init gb_wire)
target_include_directories(glovebox-init SYSTEM PRIVATE ${GLOVEBOX_GENERATED})
target_link_libraries(glovebox-init PRIVATE gb_options
  $<TARGET_FILE:gb_wire> $<TARGET_FILE:gb_wire_messages> $<TARGET_FILE:gb_base>
  -static-pie -Wl,--gc-sections -s -Wl,--start-group ${INIT_STATIC_LDFLAGS} -Wl,--end-group)

# The engine runs it several times for each container, so it loads no library.
add_executable(glovebox-runsc runsc/main.cc)
target_link_libraries(glovebox-runsc PRIVATE gb_options nlohmann_json::nlohmann_json -static-pie -s)

gb_library(gb_toolbox
  SOURCES toolbox/artifacts.cc toolbox/baseline.cc toolbox/checkpoints.cc toolbox/copy_folder.cc
          toolbox/disk_walk.cc toolbox/dispatcher.cc toolbox/edit.cc toolbox/files.cc
          toolbox/folders.cc toolbox/image_source.cc toolbox/importer.cc toolbox/near_miss.cc
          toolbox/patches.cc toolbox/resolver.cc toolbox/sealing.cc toolbox/search.cc
          toolbox/snapshots.cc toolbox/text_view.cc toolbox/unpacker.cc
  DEPS gb_repo gb_search gb_wire)
add_executable(glovebox-toolbox toolbox/main.cc)
target_link_libraries(glovebox-toolbox PRIVATE gb_toolbox)
set_target_properties(glovebox-init glovebox-runsc glovebox-toolbox PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${GLOVEBOX_GUEST_DIR})

set(image ${GLOVEBOX_GUEST_DIR}/toolbox.tar)
set(builder ${PROJECT_SOURCE_DIR}/deploy/images/toolbox.py)
add_custom_command(OUTPUT ${image} ${image}.sha256 ${GLOVEBOX_GUEST_DIR}/search/rg
  COMMAND ${PYTHON} -I ${builder} ${image} $<TARGET_FILE:glovebox-toolbox> ${RIPGREP} ${GIT}
  DEPENDS glovebox-toolbox ${builder} ${RIPGREP} ${GIT}
  COMMENT "Building the toolbox image")
add_custom_target(toolbox-image ALL DEPENDS ${image})
