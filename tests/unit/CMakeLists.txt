add_executable(unit_tests base_test.cc client_test.cc gates_test.cc patch_test.cc repo_test.cc
  server_test.cc toolbox_test.cc)
target_link_libraries(unit_tests PRIVATE gb_test_main gb_config gb_source gb_text gb_toolbox)
add_test(NAME unit COMMAND unit_tests)
