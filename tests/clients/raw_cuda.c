// Calls the driver by hand, against the real header: `raw_cuda MODE IMAGE [KERNEL]`.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(status, call) \
  if ((call) != CUDA_##status) printf("line %d fails\n", __LINE__), exit(1)
#define CALL(call) EXPECT(SUCCESS, call)
#define MODE(name) if (!strcmp(words[1], name))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void count_under_mutex(void *calls) {
  pthread_mutex_lock(&mutex);
  ++*(int *)calls;
  pthread_mutex_unlock(&mutex);
}

// What the usual first program does.
static void sample(void) {
  CUcontext context;
  CUdeviceptr rows, base;
  CUevent start, end;
  size_t pitch, size;
  float time;
  short values[2];
  CALL(cuCtxCreate(&context, 0, 1));
  CALL(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8192));
  CALL(cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE));
  if (size != 8192) exit(1);
  CALL(cuEventCreate(&start, 0));
  CALL(cuEventCreate(&end, 0));
  CALL(cuEventRecord(start, 0));
  CALL(cuMemAllocPitch(&rows, &pitch, 100, 3, 4));
  CALL(cuMemsetD2D16(rows, pitch, 0x1234, 50, 3));
  CALL(cuEventRecord(end, 0));
  CALL(cuEventSynchronize(end));
  CALL(cuEventElapsedTime(&time, start, end));
  CALL(cuMemcpyDtoH(values, rows + 2 * pitch + 98, 4));
  CALL(cuMemGetAddressRange(&base, &size, rows + 9));
  if (values[0] != 0x1234 || values[1] == 0x1234 || base != rows || size != 3 * pitch) exit(1);
  CALL(cuCtxDestroy(context));
}

int main(int count, char **words) {
  CUcontext context;
  CUdeviceptr block;
  CUstream stream;
  CUmodule module;
  CUfunction kernel;
  volatile char *pinned;
  MODE("refusals") EXPECT(ERROR_NOT_INITIALIZED, cuMemAlloc(&block, 8));
  CALL(cuInit(0));
  MODE("refusals") EXPECT(ERROR_INVALID_CONTEXT, cuMemAlloc(&block, 8));
  CALL(cuDevicePrimaryCtxRetain(&context, 0));
  CALL(cuCtxSetCurrent(context));
  CALL(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CALL(cuMemAlloc(&block, 8));
  CALL(cuMemAllocHost((void **)&pinned, 8));
  CALL(cuModuleLoad(&module, words[2]));
  CALL(cuModuleGetFunction(&kernel, module, count > 3 ? words[3] : "offsim_probe"));
  CALL(cuMemcpyHtoD(block, "qhfgs\xff", 6));
  CALL(cuCtxSynchronize());
  size_t arguments[] = {block, (size_t)pinned, 6, 1}, size = sizeof arguments;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};

  MODE("refusals") {
    EXPECT(ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 0, 1, 32, 1, 1, 0, stream, NULL, extra));
    EXPECT(ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 1, 1, 64, 64, 1, 0, stream, NULL, extra));
    EXPECT(ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 1 << 20, stream, NULL, extra));
    EXPECT(ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL));
    EXPECT(ERROR_INVALID_HANDLE, cuStreamSynchronize((CUstream)module));
    EXPECT(ERROR_INVALID_VALUE, cuMemcpyHtoD(block, (void *)block, 1));
    EXPECT(ERROR_INVALID_VALUE, cuMemcpyDtoH((void *)8, block, 1));
    EXPECT(ERROR_INVALID_IMAGE, cuModuleLoadData(&module, "int main() {}"));
    EXPECT(ERROR_NO_BINARY_FOR_GPU, cuModuleLoadData(&module, ".version 8.8 .target sm_120"));
    if (!fork()) _exit(cuMemFree(block) != CUDA_ERROR_NOT_INITIALIZED);
    int status;
    if (wait(&status) < 0 || status) return 1;
  }
  MODE("sample") sample();
  MODE("callback") {
    int calls = 0;
    pthread_mutex_lock(&mutex);
    CALL(cuLaunchHostFunc(stream, count_under_mutex, &calls));
    CALL(cuMemsetD8(block + 7, 0, 1));
    CALL(cuStreamSynchronize(0));
    pthread_mutex_unlock(&mutex);
    CALL(cuStreamSynchronize(stream));
    if (calls != 1) return 1;
  }
  MODE("exit") arguments[2] = 9;
  MODE("freed") CALL(cuMemFree(block));
  MODE("pageable") arguments[1] = (size_t)&size;
  pinned[0] = 0;
  // The error is ignored, as programs do.
  if (cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, extra)) return 0;  // launch
  MODE("exit") return 0;
  MODE("polling") while (!pinned[0]) {}
  cuStreamSynchronize(stream);
  puts((char *)pinned);
}
