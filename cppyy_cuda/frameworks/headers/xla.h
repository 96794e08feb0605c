// The handler that XLA calls for every ufunc. It needs XLA's c_api.h, and passes the call on to Python.
#pragma once

namespace cppyy_cuda::xla {
// It leaves `message` empty unless it has failed.
using Callback = void(long site, long stream, void** buffers, char* message, long room);

inline XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, bool has_stream, Callback* callback) {
    if (auto* asked = frame->extension_start; asked && asked->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(asked)->metadata;
        metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return nullptr;
    }
    XLA_FFI_Stream_Get_Args stream{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx, nullptr};
    if (XLA_FFI_Error* error = has_stream ? frame->api->XLA_FFI_Stream_Get(&stream) : nullptr) return error;

    void** buffers = static_cast<void**>(__builtin_alloca(sizeof(void*) * (frame->args.size + frame->rets.size)));
    long count = 0;
    for (long i = 0; i < frame->args.size; ++i) buffers[count++] = static_cast<XLA_FFI_Buffer*>(frame->args.args[i])->data;
    for (long i = 0; i < frame->rets.size; ++i) buffers[count++] = static_cast<XLA_FFI_Buffer*>(frame->rets.rets[i])->data;
    long site = *static_cast<long*>(static_cast<XLA_FFI_Scalar*>(frame->attrs.attrs[0])->value);
    char message[4096];
    message[0] = 0;
    callback(site, reinterpret_cast<long>(stream.stream), buffers, message, sizeof message);
    if (!message[0]) return nullptr;
    XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, XLA_FFI_Error_Code_INVALID_ARGUMENT};
    return frame->api->XLA_FFI_Error_Create(&error);
}
}  // namespace cppyy_cuda::xla
