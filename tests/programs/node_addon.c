/* A Node add-on whose run(rounds, callback) works, and then calls back. Its functions keep data in
 * the frame pointer's register. It declares the little of Node-API that it uses. */
#include <stddef.h>
#include <stdint.h>

typedef void *handle;
int napi_get_cb_info(handle env, handle info, size_t *count, handle *arguments, handle *self,
                     void **data);
int napi_get_value_uint32(handle env, handle value, uint32_t *number);
int napi_call_function(handle env, handle self, handle function, size_t count,
                       const handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t length,
                         handle (*function)(handle, handle), void *data, handle *result);
int napi_set_named_property(handle env, handle object, const char *name, handle value);
handle napi_register_module_v1(handle env, handle exports);

#ifdef __x86_64__
#define OVERWRITE_FP() __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp")
#else
#define OVERWRITE_FP() __asm__ volatile("")
#endif

static __attribute__((noinline)) void addon_work(uint32_t rounds) {
    while (rounds--)
        OVERWRITE_FP();
}

static handle addon_run(handle env, handle info) {
    handle arguments[2];
    size_t count = 2;
    handle self = NULL;
    handle result = NULL;
    uint32_t rounds = 0;
    napi_get_cb_info(env, info, &count, arguments, &self, NULL);
    napi_get_value_uint32(env, arguments[0], &rounds);
    addon_work(rounds);
    OVERWRITE_FP();
    napi_call_function(env, self, arguments[1], 0, NULL, &result);
    return result;
}

handle napi_register_module_v1(handle env, handle exports) {
    handle function = NULL;
    napi_create_function(env, "run", 3, addon_run, NULL, &function);
    napi_set_named_property(env, exports, "run", function);
    return exports;
}
