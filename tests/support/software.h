#pragma once

#include <string>
#include <string_view>

#include "support/gpu_files.h"
#include "support/sandbox.h"

namespace lsxpu {

// Builds small environments of real shared libraries, and asks `fits` about them.
class Software : public Sandbox {
 protected:
  // "sm_90@12.9" with the driver's CUDA, or "gfx942".
  Ran On(std::string_view gpu, const std::string& arguments,
         const std::string& variables = "") const;
  Ran Fits(const std::string& arguments) const { return On("sm_90@12.9", arguments); }

  struct Spec {
    // A container or a bundle.
    std::string code;
    // Sonames between blanks, which need not exist.
    std::string needs;
    std::string rpath;
    // C, and more flags for the compiler.
    std::string source;
    std::string flags;
  };
  // Its soname is its name, unless the flags give another.
  void Build(const std::string& path, const Spec& spec) const;
  // Makes the distribution NAME-VERSION of these files and folders of the site.
  void Install(const std::string& label, const std::string& files) const;
  // A PyTorch as pip installs it, with libcudart and cuBLAS.
  void InstallTorch(const std::string& cuda = "12.8") const;

  static std::string For(unsigned sm, unsigned toolkit = 124) {
    return gpu_files::Container(gpu_files::Cubin(sm, 0, toolkit));
  }
  static std::string InSite(const std::string& path) {
    return "env/lib/python3.12/site-packages/" + path;
  }

  std::string cpu_ = "x86_64";
  std::string glibc_ = "2.36";

  void SetUp() override;
};

}  // namespace lsxpu
