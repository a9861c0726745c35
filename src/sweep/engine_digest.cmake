# Writes engine_digest.cpp, which defines launch_key.hpp's kEngineDigest as a digest of FILES.
foreach(file IN LISTS FILES)
  file(SHA256 ${file} one)
  string(APPEND all ${one})
endforeach()
string(SHA256 digest "${all}")
file(WRITE engine_digest.cpp
  "namespace lanewise::sweep {\nextern const char* const kEngineDigest = \"${digest}\";\n}\n")
