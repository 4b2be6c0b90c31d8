// Before main, each generated file has protobuf parse its descriptor, only so that it can be found
// by name. Protobuf does the same when a message is first reflected on, and lsxpu looks up nothing
// else. So a static build links this in place of the constructor of AddDescriptorsRunner.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chose the
// name.
extern "C" void
__wrap__ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE() {}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
