// Keeps a record of all input to ROOT's interpreter. Much of it comes from C++, where Python cannot step in.
#pragma once
#include <cstring>
#include <mutex>
#include <string>

#include "TInterpreter.h"

namespace cppyy_cuda::watch {
using Code = TInterpreter::EErrorCode;

// It is never destroyed, as ROOT runs the interpreter while the process ends.
struct Log {
    std::mutex lock;
    std::string records, taken;
};
inline Log& log = *new Log;

// A record is a letter for the kind, a digit for the error code, the text, and a separator.
inline void note(char kind, int error, const char* text) {
    if (!text || !strncmp(text, "/*cppyy_cuda*/", 14)) return;
    std::lock_guard<std::mutex> guard(log.lock);
    log.records += std::string{kind, char('0' + (error < 9 ? error : 9))} + text + '\x1e';
}

// The interpreter gets a copy of its vtable, in which some entries are ours. ROOT's has some 350.
constexpr int BEFORE = 2, ENTRIES = 512;
inline void** original = *(void***)TInterpreter::Instance();
inline void** copy = (void**)memcpy(new void*[BEFORE + ENTRIES], original - BEFORE, (BEFORE + ENTRIES) * sizeof(void*)) + BEFORE;

// A pointer to a virtual function holds one more than its offset in the vtable.
template <class Method> long slot_of(Method method) {
    long word;
    memcpy(&word, &method, sizeof word);
    return (word - 1) / sizeof(void*);
}
template <class Result, class... Rest>
Result call(Result (TInterpreter::*method)(const char*, Rest...), TInterpreter* self, const char* text, Rest... rest) {
    return ((Result (*)(TInterpreter*, const char*, Rest...))original[slot_of(method)])(self, text, rest...);
}

template <auto method, char kind> Bool_t declaring(TInterpreter* self, const char* text) {
    Bool_t accepted = ((Bool_t (*)(TInterpreter*, const char*))original[slot_of(method)])(self, text);
    return note(kind, !accepted, text), accepted;
}
template <auto method, char kind> auto processing(TInterpreter* self, const char* text, Code* error) {
    // The record is also made where the code throws.
    struct Noting {
        const char* text;
        Code own, *error;
        ~Noting() { note(kind, *error, text); }
    } noting{text, TInterpreter::kDangerous, error ? error : &noting.own};
    if (error) *error = TInterpreter::kNoError;
    return call(method, self, text, noting.error);
}
inline int loading_file(TInterpreter* self, const char* path) {
    int failed = ((int (*)(TInterpreter*, const char*))original[slot_of(&TInterpreter::LoadFile)])(self, path);
    return note('F', failed != 0, path), failed;
}
inline int unloading_file(TInterpreter* self, const char* path) {
    return note('U', 0, path), ((int (*)(TInterpreter*, const char*))original[slot_of(&TInterpreter::UnloadFile)])(self, path);
}
inline int evaluating(TInterpreter* self, const char* text, TInterpreterValue& value) {
    int accepted = call<int, TInterpreterValue&>(&TInterpreter::Evaluate, self, text, value);
    return note('P', !accepted, text), accepted;
}

inline int start() {
    copy[slot_of(&TInterpreter::Declare)] = (void*)declaring<&TInterpreter::Declare, 'D'>;
    copy[slot_of(&TInterpreter::LoadText)] = (void*)declaring<&TInterpreter::LoadText, 'D'>;
    copy[slot_of(&TInterpreter::ProcessLine)] = (void*)processing<&TInterpreter::ProcessLine, 'P'>;
    copy[slot_of(&TInterpreter::ProcessLineSynch)] = (void*)processing<&TInterpreter::ProcessLineSynch, 'P'>;
    copy[slot_of(&TInterpreter::Calc)] = (void*)processing<&TInterpreter::Calc, 'P'>;
    copy[slot_of(&TInterpreter::LoadMacro)] = (void*)processing<&TInterpreter::LoadMacro, 'L'>;
    copy[slot_of(&TInterpreter::LoadFile)] = (void*)loading_file;
    copy[slot_of(&TInterpreter::UnloadFile)] = (void*)unloading_file;
    copy[slot_of(&TInterpreter::Evaluate)] = (void*)evaluating;
    *(void***)TInterpreter::Instance() = copy;
    return 0;
}
static int started = start();
}  // namespace cppyy_cuda::watch

// Gives the records since the last call.
extern "C" const char* cppyy_cuda_take_inputs() {
    auto& log = cppyy_cuda::watch::log;
    std::lock_guard<std::mutex> guard(log.lock);
    log.taken = std::move(log.records);
    log.records.clear();
    return log.taken.c_str();
}
