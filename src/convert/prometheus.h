#pragma once

#include <map>
#include <string>

#include "convert/exports.h"

namespace lsxpu {

// Prometheus's text format. Each number and flag of the catalogue is a gauge in base units, and
// what is unknown has no sample. The labels `gpu`, `UUID` and `hostname` join with dcgm-exporter's.
class Metrics : public Exporter {
 public:
  void Add(const v1::Host& host, const Devices& devices) override;
  std::string Text() const override;

 private:
  struct Family {
    std::string help;
    // By their labels, so that none occurs twice.
    std::map<std::string, double> samples;
  };

  void Put(const std::string& name, std::string_view help, const std::string& labels, double value);

  void PutField(std::string_view prefix, const Field& field,
                const google::protobuf::Message& subject, const std::string& labels);

  std::map<std::string, Family> families_;
};

}  // namespace lsxpu
