# A project of a user's, which knows nothing of Lanewise.
cmake_minimum_required(VERSION 3.25)
project(Mixer LANGUAGES CUDA)
add_executable(mixer main.cu second.cu)
set_target_properties(mixer PROPERTIES CUDA_ARCHITECTURES "80;86" CUDA_RUNTIME_LIBRARY Shared)
