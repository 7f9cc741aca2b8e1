add_library(tilewise_training STATIC dataset.cpp logistic.cpp scaler.cpp)
target_include_directories(tilewise_training PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewise_training PUBLIC tilewise)

add_executable(tilewise_demo main.cpp)
target_link_libraries(tilewise_demo PRIVATE tilewise_reference tilewise_training)
