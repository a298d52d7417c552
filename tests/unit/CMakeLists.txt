add_executable(unit_tests base_test.cc bundle_test.cc checkpoint_test.cc client_test.cc edit_test.cc
  formats_test.cc llm_test.cc patch_test.cc provision_test.cc repo_test.cc sources_test.cc timeline_test.cc toolbox_test.cc
  verify_test.cc workspace.cc)
target_link_libraries(unit_tests PRIVATE gb_test_main gb_batch gb_engine gb_escape_filter gb_llm_rules gb_provision
  gb_sandbox gb_toolbox)
add_test(NAME unit COMMAND unit_tests)

# The daemon's and the reaper's parts, which `./dev test` builds with sanitizers.
add_executable(server_tests gates_test.cc job_test.cc server_test.cc)
target_link_libraries(server_tests PRIVATE gb_test_main gb_config gb_reaper gb_text)
add_test(NAME server COMMAND server_tests)
