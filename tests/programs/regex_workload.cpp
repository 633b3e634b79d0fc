// Matches regular expressions and counts the matches in a map, for a given number of CPU seconds.
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <map>
#include <regex>
#include <string>

int main(int argc, char **argv) try {
    const double seconds = argc > 1 ? std::strtod(argv[1], nullptr) : 1;
    const std::regex address(R"(([a-z]+)(\d+)@([a-z]+)\.(org|com))");
    std::map<std::string, long> counts;
    for (long round = 0; static_cast<double>(std::clock()) < seconds * CLOCKS_PER_SEC; round++) {
        std::string text;
        for (long i = 0; i < 200; i++)
            text += "write to user" + std::to_string((round * 31 + i) % 5000) + "@example.org or ";
        for (std::sregex_iterator match(text.begin(), text.end(), address), end; match != end;
             ++match)
            counts[(*match)[1].str() + (*match)[2].str()]++;
    }
    std::cout << counts.size() << "\n";
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
