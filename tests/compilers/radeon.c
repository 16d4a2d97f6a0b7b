// radeon SECONDS SCRATCH FILE...
//
// Has Mesa's driver for AMD's GPUs compile each SPIR-V file. Fails if one is refused, takes over SECONDS of processor
// time, or keeps more than SCRATCH bytes outside its registers. Nothing is executed.

#include <time.h>
#include <vulkan/vulkan.h>

#include "files.h"

enum { MOST_BINDINGS = 64, MOST_STATISTICS = 64, AMD = 0x1002 };

static VkDevice device;
static uint64_t most_scratch_bytes;

static double processor_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

typedef struct {
    const char *entry;
    VkDescriptorSetLayoutBinding bindings[MOST_BINDINGS];
    uint32_t binding_count;
} Interface;

static Interface interface_of(const uint32_t *words, size_t count) {
    enum { HEADER = 5, ID_BOUND = 3, ENTRY_POINT = 15, VARIABLE = 59, DECORATE = 71, BINDING = 33, UNIFORM = 2 };
    Interface interface = {0};
    // For each id, its binding plus one. Decorations come before variables.
    uint32_t *bindings = calloc(words[ID_BOUND], sizeof *bindings);
    for (const uint32_t *at = words + HEADER; at < words + count; at += *at >> 16) {
        uint16_t opcode = *at;
        if (opcode == ENTRY_POINT) {
            interface.entry = (const char *)&at[3];
        } else if (opcode == DECORATE && at[2] == BINDING) {
            bindings[at[1]] = at[3] + 1;
        } else if (opcode == VARIABLE && bindings[at[2]] && interface.binding_count < MOST_BINDINGS) {
            interface.bindings[interface.binding_count++] = (VkDescriptorSetLayoutBinding){
                .binding = bindings[at[2]] - 1,
                .descriptorType = at[3] == UNIFORM ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                .descriptorCount = 1,
                .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
            };
        }
    }
    free(bindings);
    return interface;
}

static uint64_t statistic(VkPipeline pipeline, const char *name) {
    PFN_vkGetPipelineExecutableStatisticsKHR get = (void *)vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR");
    VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = pipeline};
    VkPipelineExecutableStatisticKHR all[MOST_STATISTICS];
    uint32_t count = MOST_STATISTICS;
    for (uint32_t index = 0; index < count; index++) {
        all[index] = (VkPipelineExecutableStatisticKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    }
    get(device, &executable, &count, all);
    for (uint32_t index = 0; index < count; index++) {
        if (strcmp(all[index].name, name) == 0) {
            return all[index].value.u64;
        }
    }
    fprintf(stderr, "the driver has no statistic `%s`\n", name);
    exit(2);
}

static bool compile(File file) {
    const uint32_t *words = (const uint32_t *)file.data;
    Interface interface = interface_of(words, file.bytes / 4);
    VkDescriptorSetLayout set;
    VkDescriptorSetLayoutCreateInfo set_info = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = interface.binding_count,
        .pBindings = interface.bindings,
    };
    vkCreateDescriptorSetLayout(device, &set_info, NULL, &set);
    VkPipelineLayoutCreateInfo layout_info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &set,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, 128},
    };
    VkShaderModuleCreateInfo module_info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = file.bytes, .pCode = words};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = interface.entry},
    };
    vkCreatePipelineLayout(device, &layout_info, NULL, &info.layout);
    vkCreateShaderModule(device, &module_info, NULL, &info.stage.module);
    VkPipeline pipeline;
    VkResult result = vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline);
    if (result != VK_SUCCESS) {
        printf("error %d\n", result);
        return false;
    }
    // Spilled registers are counted in it, and so are arrays that never got any.
    uint64_t scratch_bytes = statistic(pipeline, "Scratch size");
    printf("%3lu registers, %lu spilled, %lu bytes of scratch: ", statistic(pipeline, "VGPRs"), statistic(pipeline, "Spilled VGPRs"),
           scratch_bytes);
    vkDestroyPipeline(device, pipeline, NULL);
    return scratch_bytes <= most_scratch_bytes;
}

// With every feature that it has.
static bool open_device(void) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice card;
    uint32_t count = 1;
    if (vkCreateInstance(&instance_info, NULL, &instance) < 0 || vkEnumeratePhysicalDevices(instance, &count, &card) < 0 || !count) {
        return false;
    }
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(card, &properties);
    puts(properties.deviceName);

    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
    VkPhysicalDeviceVulkan12Features newer = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &statistics};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &newer};
    vkGetPhysicalDeviceFeatures2(card, &features);
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &features,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
    };
    return properties.vendorID == AMD && vkCreateDevice(card, &info, NULL, &device) == VK_SUCCESS;
}

int main(int count, char **arguments) {
    if (count < 4 || !open_device()) {
        fputs("usage: radeon SECONDS SCRATCH FILE..., where Vulkan's first device is AMD's\n", stderr);
        return 2;
    }
    most_scratch_bytes = strtoull(arguments[2], NULL, 10);
    return compile_all("radeon", atof(arguments[1]), arguments + 3);
}
