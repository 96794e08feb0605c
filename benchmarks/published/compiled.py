"""A call that the users of each of seven compiled libraries make in bulk.

Each library is built from its Debian 12 source package, unpacked in a folder of that package's name. PCRE2
first needs its `./configure` and `make src/pcre2_chartables.c`.
"""

from typing import NamedTuple


class Library(NamedTuple):
    call: str
    sources: str  # This is a pattern. Its first part is the package's name.
    code: str  # It has `double call(double x)` for an x between 0 and 1.
    include_dirs: tuple = ()
    defines: tuple = ()
    exclude: tuple = ()
    settings: dict | None = None  # This is the advice of the first refusal, if there was one.


LIBRARIES = {
    "zlib": Library(
        "`uncompress`",
        "zlib/*.c",
        r"""#define Z_PREFIX
        #include <zlib.h>
        std::vector<std::vector<Bytef>> records = [] {
            std::vector<std::vector<Bytef>> all;
            for (int i = 0; i < 64; ++i) {
                std::string text;
                while (text.size() < 400) text += "sensor " + std::to_string(text.size() * i % 97) + " is ok; ";
                uLongf size = 1000;
                all.emplace_back(size);
                compress(all[i].data(), &size, (const Bytef*)text.data(), text.size());
                all[i].resize(size);
            }
            return all;
        }();
        double call(double x) {
            Bytef text[512];
            uLongf size = sizeof text;
            const auto& record = records[int(64 * x)];
            return uncompress(text, &size, record.data(), record.size()) == Z_OK ? crc32(0, text, size) : -1.0;
        }""",
        ("zlib",),
        ("Z_PREFIX",),  # Python may have loaded the system's zlib, to which the calls would then go.
        exclude=("gz*",),
    ),
    "PCRE2": Library(
        "`pcre2_match`",
        "pcre2/src/pcre2_*.c",
        r"""#define PCRE2_CODE_UNIT_WIDTH 8
        #include <pcre2.h>
        int error; size_t offset;
        pcre2_code* pattern = pcre2_compile((PCRE2_SPTR) "([0-9])[a-f]+([0-9]{2,})", -1, 0, &error, &offset, nullptr);
        double call(double x) {
            unsigned char text[12];
            for (auto& c : text) x *= 16, c = "0123456789abcdef"[int(x)], x -= int(x);
            pcre2_match_data* match = pcre2_match_data_create_from_pattern(pattern, nullptr);
            int count = pcre2_match(pattern, text, sizeof text, 0, 0, match, nullptr);
            double end = count > 0 ? int(pcre2_get_ovector_pointer(match)[5]) : count;
            pcre2_match_data_free(match);
            return end;
        }""",
        ("pcre2/src",),
        ("PCRE2_CODE_UNIT_WIDTH=8", "HAVE_CONFIG_H"),
        ("*_jit_m*", "*test*", "*dftables*", "*fuzz*", "*printint*", "*ucptables*"),
    ),
    "utf8proc": Library(
        "`utf8proc_NFKC_Casefold`",
        "utf8proc/utf8proc.c",
        """#include <utf8proc.h>
        double call(double x) {
            utf8proc_uint8_t text[40] = {}, *end = text;
            for (int i = 1; i < 9; ++i) end += utf8proc_encode_char(65 + int(x * i * 1100), end);
            utf8proc_uint8_t* folded = utf8proc_NFKC_Casefold(text);
            unsigned hash = 0;
            for (end = folded; *end; ++end) hash = 31 * hash + *end;
            free(folded);
            return hash;
        }""",
        ("utf8proc",),
    ),
    "libsamplerate": Library(
        "`src_simple`",
        "libsamplerate/src/*.c",
        """#include <samplerate.h>
        double call(double x) {
            float in[64], out[48];
            for (int i = 0; i < 64; ++i) in[i] = x * (i % 9) / 9;
            SRC_DATA data{in, out, 64, 48, 0, 0, 1, 0.75};
            return src_simple(&data, SRC_SINC_FASTEST, 1) ? -1 : out[20];
        }""",
        ("libsamplerate/include",),
        (
            "HAVE_STDBOOL_H",
            "ENABLE_SINC_FAST_CONVERTER",
            'PACKAGE="src"',
            'VERSION="0"',
            "CPU_CLIPS_POSITIVE=0",
            "CPU_CLIPS_NEGATIVE=0",
        ),
    ),
    "Box2D": Library(
        "`b2World::Step`",
        "box2d/src/*/*.cpp",
        """#include <box2d/box2d.h>
        double call(double x) {
            b2World world({0, -10});
            b2BodyDef place;
            b2PolygonShape box;
            box.SetAsBox(50, 1), world.CreateBody(&place)->CreateFixture(&box, 0);
            place.type = b2_dynamicBody, place.position = {0, 2}, place.linearVelocity = {float(4 * x), 0};
            b2Body* crate = world.CreateBody(&place);
            box.SetAsBox(0.5, 0.5), crate->CreateFixture(&box, 1);
            for (int i = 0; i < 30; ++i) world.Step(1.f / 60, 6, 2);
            return crate->GetPosition().x;
        }""",
        ("box2d/include", "box2d/src"),
        settings={"per_thread": ["b2_contact.cpp", "b2_distance.cpp", "b2_time_of_impact.cpp"]},
    ),
    "LibTomMath": Library(
        "`mp_exptmod`",
        "libtommath/bn_*.c",
        """#include <tommath.h>
        double call(double x) {
            mp_int base, modulus, power;
            if (mp_init_multi(&base, &modulus, &power, nullptr) || mp_2expt(&modulus, 255)) return -1;
            mp_set_u64(&base, 1e18 * x);
            if (mp_sub_d(&modulus, 19, &modulus) || mp_exptmod(&base, &base, &modulus, &power)) return -1;
            double low = mp_get_u32(&power);
            mp_clear_multi(&base, &modulus, &power, nullptr);
            return low;
        }""",
        ("libtommath",),
    ),
    "cJSON": Library(
        "`cJSON_Parse`",
        "cjson/cJSON.c",
        r"""#include <cJSON.h>
        double call(double x) {
            char text[] = R"({"id": "a\u00e9", "tags": [1, true, null], "value": 0.00000000})";
            for (char* c = strchr(text, '.') + 1; *c == '0'; ++c) x *= 10, *c += int(x), x -= int(x);
            cJSON* record = cJSON_Parse(text);
            double value = cJSON_GetObjectItem(record, "value")->valuedouble;
            cJSON_Delete(record);
            return value;
        }""",
        ("cjson",),
        settings={"per_thread": ["global_error"]},
    ),
}
