find_package(nlohmann_json REQUIRED)
lanewise_library(support PUBLIC fmt::fmt Threads::Threads PRIVATE nlohmann_json::nlohmann_json)
