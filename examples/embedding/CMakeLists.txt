# A C program that runs a compiled model. See docs/embedding.md.
cmake_minimum_required(VERSION 3.24)
project(run_model LANGUAGES C)

set(MODEL "" CACHE FILEPATH "model.o or libmodel.so from mublaslt-compile, with model.h beside it")
get_filename_component(model_folder "${MODEL}" DIRECTORY)

find_package(mublasltrt REQUIRED CONFIG)

add_executable(run_model main.c safetensors.c)
target_compile_definitions(run_model PRIVATE WEIGHTS_PATH="${model_folder}/model.safetensors")
target_include_directories(run_model PRIVATE "${model_folder}")
target_link_libraries(run_model PRIVATE "${MODEL}" mublaslt::runtime m)
