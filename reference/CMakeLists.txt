# The float64 reference and test data that the tests, the demo and the benchmark share.
add_library(tilewise_reference STATIC accuracy.cpp array.cpp sweep.cpp test_case.cpp)
target_include_directories(tilewise_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewise_reference PUBLIC tilewise)
target_compile_options(tilewise_reference PRIVATE -ffp-contract=off)
