#include "io/message_writer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "io/csv.h"
#include "io/json_writer.h"
#include "model/error.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

namespace pb = google::protobuf;

// Deterministic, so that a map's order does not make equal snapshots differ.
void AppendBinary(const pb::Message& message, bool with_length, std::string& out) {
  pb::io::StringOutputStream stream(&out);
  pb::io::CodedOutputStream coded(&stream);
  coded.SetSerializationDeterministic(true);
  const size_t size = message.ByteSizeLong();
  if (with_length) coded.WriteVarint64(size);
  message.SerializeWithCachedSizes(&coded);
}

std::string ToTextFormat(const pb::Message& message, int indent) {
  pb::TextFormat::Printer printer;
  printer.SetInitialIndentLevel(indent);
  printer.SetHideUnknownFields(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) throw Error("cannot encode the message as text");
  return text;
}

std::string ToProtoJson(const pb::Message& message) {
  std::string text;
  const auto status = pb::util::MessageToJsonString(message, &text);
  if (!status.ok())
    throw Error("cannot encode the message as ProtoJSON: " + std::string(status.message()));
  return text;
}

std::string CsvLine(const pb::Message& row) {
  const auto& reflection = *row.GetReflection();
  CsvRow cells;
  for (int i = 0; i < row.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor& field = *row.GetDescriptor()->field(i);
    std::string cell;
    if (field.type() != pb::FieldDescriptor::TYPE_STRING) {
      if (HasJsonField(row, field)) AppendJsonField(row, field, std::nullopt, cell);
      cells.AddPlain(field.enum_type() != nullptr ? ReplaceAll(cell, "\"", "") : cell);
      continue;
    }
    if (!field.is_repeated()) cell = reflection.GetString(row, &field);
    for (int k = 0; field.is_repeated() && k < reflection.FieldSize(row, &field); ++k) {
      cell.append(k > 0 ? "; " : "").append(reflection.GetRepeatedString(row, &field, k));
    }
    cells.AddText(cell);
  }
  return cells.Finish();
}

}  // namespace

std::string Encode(const pb::Message& message, Format format) {
  std::string out;
  if (IsBinary(format)) {
    AppendBinary(message, format == Format::kDelimited, out);
    return out;
  }
  if (format == Format::kProtojson) return ToProtoJson(message) + "\n";
  if (!IsJson(format)) return ToTextFormat(message, 0);
  AppendJson(message, format == Format::kJson ? JsonIndent(0) : std::nullopt, out);
  return out + "\n";
}

ReportWriter::ReportWriter(const pb::Descriptor& report, Layout layout, Sink sink)
    : rows_(*report.FindFieldByNumber(1)), layout_(layout), sink_(std::move(sink)) {
  if (layout.format == Format::kProtojson) layout_.one_line = true;
}

// Nothing is written before the first row, so an early error leaves the output empty.
void ReportWriter::Open() {
  const std::string name(rows_.name());
  if (layout_.format == Format::kJson || layout_.format == Format::kProtojson) {
    text_ += layout_.one_line ? "{\"" + name + "\":[" : "{\n  \"" + name + "\": [";
  } else if (layout_.format == Format::kCsv && layout_.header) {
    CsvRow header;
    for (int i = 0; i < rows_.message_type()->field_count(); ++i)
      header.AddPlain(rows_.message_type()->field(i)->name());
    text_ += header.Finish();
  }
}

void ReportWriter::Add(const pb::Message& row) {
  // Field 1, length-delimited.
  constexpr char kRowTag = 0x0A;
  text_.clear();
  const bool first = count_++ == 0;
  if (first) Open();
  switch (layout_.format) {
    case Format::kJson:
      text_.append(first ? "" : ",").append(layout_.one_line ? "" : "\n    ");
      AppendJson(row, layout_.one_line ? std::nullopt : JsonIndent(2), text_);
      break;
    case Format::kJsonl:
      AppendJson(row, std::nullopt, text_);
      text_ += '\n';
      break;
    case Format::kProtojson:
      text_.append(first ? "" : ",").append(ToProtoJson(row));
      break;
    case Format::kCsv:
      text_ += CsvLine(row);
      break;
    case Format::kBinary:
    case Format::kDelimited:
      if (layout_.format == Format::kBinary) text_ += kRowTag;
      text_ += Encode(row, Format::kDelimited);
      break;
    default:
      text_.append(rows_.name()).append(" {\n").append(ToTextFormat(row, 1)).append("}\n");
  }
  sink_(text_);
}

void ReportWriter::Finish(const pb::Message& rest) {
  text_.clear();
  if (count_ == 0) Open();
  if (layout_.format == Format::kBinary || layout_.format == Format::kTextproto) {
    text_ += Encode(rest, layout_.format);
  } else if (layout_.format == Format::kProtojson) {
    const std::string others = ToProtoJson(rest);
    text_.append(others == "{}" ? "]" : "],").append(others, 1).append("\n");
  } else if (layout_.format == Format::kJson) {
    const bool flat = layout_.one_line;
    text_ += flat || count_ == 0 ? "]" : "\n  ]";
    for (int i = 0; i < rest.GetDescriptor()->field_count(); ++i) {
      const pb::FieldDescriptor& field = *rest.GetDescriptor()->field(i);
      if (&field == &rows_ || !HasJsonField(rest, field)) continue;
      text_.append(flat ? ",\"" : ",\n  \"").append(field.name()).append(flat ? "\":" : "\": ");
      AppendJsonField(rest, field, flat ? std::nullopt : JsonIndent(1), text_);
    }
    text_ += flat ? "}\n" : "\n}\n";
  }
  sink_(text_);
}

}  // namespace lsxpu
