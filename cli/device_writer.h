// The output of list, props and filter.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "console.h"
#include "model/inventory.h"
#include "options.h"
#include "source.h"

namespace lsxpu {

class DeviceWriter {
 public:
  DeviceWriter() = default;
  DeviceWriter(const DeviceWriter&) = delete;
  DeviceWriter& operator=(const DeviceWriter&) = delete;
  virtual ~DeviceWriter() = default;

  // What it prints of a device.
  virtual Topics topics() const = 0;
  // The same one by one, if it is no more than the columns that were named.
  virtual std::optional<Fields> fields() const { return std::nullopt; }
  virtual void Add(const v1::Host& host, const Devices& devices) = 0;
  // Does on any thread what it can of Add, and returns the rest.
  virtual Turn Prepare(const v1::Host& host, const Devices& devices) {
    return [this, &host, devices] { Add(host, devices); };
  }
  // In a log it ends each round.
  virtual void Finish() = 0;
};

// Our own record. With `detailed`, text and CSV show every field, and not a summary.
std::unique_ptr<DeviceWriter> MakeRecordWriter(const Options& options, bool detailed,
                                               const Source& source, Console& console);

// `key` is the value of --sort.
std::unique_ptr<DeviceWriter> MakeSortedWriter(std::string_view key,
                                               std::unique_ptr<DeviceWriter> record_writer);
// The upstream message that --as names.
std::unique_ptr<DeviceWriter> MakeUpstreamWriter(const Options& options, const Source& source,
                                                 Console& console);
const std::vector<std::string>& UpstreamMessageNames();

}  // namespace lsxpu
