// Compiles an OpenCL kernel, and then uses it to square the numbers on standard input.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 64 };

static void check(cl_int status) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", status);
        exit(1);
    }
}

static void square(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, int numbers[COUNT]) {
    const size_t count = COUNT, size = COUNT * sizeof *numbers;
    check(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, numbers, 0, NULL, NULL));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, numbers, 0, NULL, NULL));
}

int main(void) {
    const char *source =
        "kernel void square(global int *n) { n[get_global_id(0)] *= n[get_global_id(0)]; }";
    int numbers[COUNT] = {0}, count = 0;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "square", NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof numbers, NULL, NULL);
    check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    square(queue, kernel, buffer, numbers); // PoCL makes the machine code at the first launch.
    while (count < COUNT && scanf("%d", &numbers[count]) == 1)
        count++;
    square(queue, kernel, buffer, numbers);
    for (int i = 0; i < count; i++)
        printf("%d\n", numbers[i]);
    return 0;
}
