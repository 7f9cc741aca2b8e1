add_library(tilewise_stream_loop OBJECT stream_loop.cpp)
tilewise_add_per_isa(tilewise_stream_loop stream_loop "#include \"bench/stream_loop-inl.h\"\n")
target_include_directories(tilewise_stream_loop PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_features(tilewise_stream_loop PRIVATE cxx_std_20)
target_link_libraries(tilewise_stream_loop PUBLIC tilewise_isa OpenMP::OpenMP_CXX)
set_target_properties(tilewise_stream_loop PROPERTIES POSITION_INDEPENDENT_CODE ON)

# The Python benchmark loads this.
add_library(tilewise_bandwidth_baseline MODULE)
target_link_libraries(tilewise_bandwidth_baseline PRIVATE tilewise_stream_loop)

add_executable(tilewise_bench bandwidth.cpp main.cpp scenarios.cpp validation.cpp)
target_include_directories(tilewise_bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilewise_bench PRIVATE tilewise_stream_loop tilewise_reference)

add_executable(tilewise_accuracy accuracy.cpp)
target_link_libraries(tilewise_accuracy PRIVATE tilewise_reference OpenMP::OpenMP_CXX)
