// Translates standard input with an export, line for line, by embedding CPython.
// usage: translate EXPORT_DIR < source.txt
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

using Object = std::unique_ptr<PyObject, decltype(&Py_DecRef)>;

// Takes over a new reference, or throws the error that Python raised instead.
Object own(PyObject *object) {
    if (!object) {
        PyErr_Print();
        throw std::runtime_error("the translation failed");
    }
    return Object(object, Py_DecRef);
}

class Translator {
  public:
    explicit Translator(const std::string &path)
        : translator_(own(PyObject_CallMethod(own(PyImport_ImportModule("onmt")).get(),
                                              "Translator", "s", path.c_str()))) {}

    // A thread other than the one that started Python must hold PyGILState_Ensure() around this.
    std::string translate(const std::string &sentence) const {
        Object translation = own(PyObject_CallMethod(translator_.get(), "translate", "s#",
                                                     sentence.data(), Py_ssize_t(sentence.size())));
        Object text = own(PyObject_GetAttrString(translation.get(), "text"));
        Object bytes = own(PyUnicode_AsUTF8String(text.get()));
        return std::string(PyBytes_AsString(bytes.get()), PyBytes_Size(bytes.get()));
    }

  private:
    Object translator_;
};

// As if PYTHON had been started, so that the packages of its environment are found.
void start_python() {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    PyConfig_SetBytesString(&config, &config.program_name, PYTHON);
    PyStatus status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status))
        Py_ExitStatusException(status);
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 2) {
        std::cerr << "usage: translate EXPORT_DIR < source.txt\n";
        return 2;
    }
    start_python();
    try {
        const Translator translator(argv[1]);
        for (std::string line; std::getline(std::cin, line);)
            std::cout << translator.translate(line) << std::endl;
    } catch (const std::runtime_error &error) {
        std::cerr << "Error: " << error.what() << "\n";
        return 1;
    }
    return Py_FinalizeEx() < 0;
}
