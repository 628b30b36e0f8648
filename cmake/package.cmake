# The Debian package that CPack makes.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The wick authors")
set(CPACK_PACKAGE_DESCRIPTION "\
This package has the library, its header, and the wick command and examples.
CUDA is optional: wick loads it at run time, and otherwise uses the CPU.
So is MPI, for training in several processes.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# The dependencies are read from the binaries. That alone would bring OpenBLAS's pthread build, which wick avoids.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
get_directory_property(blas DIRECTORY lib DEFINITION BLAS_LIBRARIES)
if(blas MATCHES openblas)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-openmp)
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "python3, openmpi-bin, libopenblas-openmp-dev, libjansson-dev, libstb-dev, libexif-dev, zlib1g-dev")

include(CPack)
