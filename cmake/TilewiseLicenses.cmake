# Installs the licenses of what the library and the wheel bundle, from where each was found.
include_guard(GLOBAL)

function(tilewise_install_license_file name file)
  install(FILES ${file} DESTINATION ${TILEWISE_INSTALL_LICENSEDIR} RENAME ${name}.txt)
endfunction()

# tilewise_install_license(<name> <conda package>)
#
# For headers that tilewise_find_headers found. Both such projects are under the Apache License,
# whose text Debian keeps in one place.
function(tilewise_install_license name package)
  set(headers ${TILEWISE_${name}_INCLUDE_DIR})
  set(directories ${headers} ${headers}/.. ${headers}/../share/licenses/${name})
  file(GLOB conda_records ${headers}/../conda-meta/${package}-[0-9]*.json)
  foreach(record IN LISTS conda_records)
    file(READ ${record} json)
    string(JSON directory ERROR_VARIABLE missing GET "${json}" extracted_package_dir)
    list(APPEND directories ${directory}/info/licenses)
  endforeach()
  find_file(TILEWISE_${name}_LICENSE NAMES LICENSE Apache-2.0
            PATHS ${directories} /usr/share/common-licenses NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(TILEWISE_${name}_LICENSE)
    tilewise_install_license_file(${name} ${TILEWISE_${name}_LICENSE})
  else()
    message(WARNING "The install lacks ${name}'s license. Set TILEWISE_${name}_LICENSE to its path")
  endif()
endfunction()
