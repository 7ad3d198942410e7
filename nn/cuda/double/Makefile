# Builds the test double into $(OUT), as both the driver and cuBLAS. ../make runs it.
OBJECTS = $(patsubst ../kernels/%.cu,$(OUT)/%.o,$(wildcard ../kernels/*.cu)) $(OUT)/driver.o $(OUT)/threads.o $(OUT)/warp.o $(OUT)/blas.o $(OUT)/blas_halves.o
# Arrays on the stack are a GPU's registers. Leaving them unchecked lets them be the host's too.
# A long shift, a division by 0 or a cast out of range has one result on x86 and another on a GPU.
CHECKS = -fsanitize=address,alignment,shift-exponent,integer-divide-by-zero,float-cast-overflow -fno-sanitize-recover=all --param asan-stack=0
FLAGS = -std=c++17 -g1 -fPIC -fno-strict-aliasing -fvisibility=hidden -Wall -Wno-unused-function -Wno-sign-compare $(CHECKS)
KERNEL = $(FLAGS) -include host.h -I../kernels -c -x c++
LINK = g++ -shared $(CHECKS) -Wl,-soname,libcuda.so.1

$(OUT)/libcuda.so.1: $(OBJECTS)
	$(LINK) $^ -o $@
	ln -sf libcuda.so.1 $(OUT)/libcublas.so.12

# planted builds a copy beside the file $(PLANTED), which stands in for the kernels of its name.
planted:
	g++ $(KERNEL) $(PLANTED) -o $(PLANTED:.cu=.o)
	$(LINK) $(PLANTED:.cu=.o) $(filter-out $(OUT)/$(notdir $(PLANTED:.cu=.o)),$(OBJECTS)) -o $(dir $(PLANTED))libcuda.so.1

# Switching between threads is most of the work, and touches nothing of a kernel's.
$(OUT)/threads.o: CHECKS = -O2

$(OUT)/%.o: ../kernels/%.cu Makefile | $(OUT)
	g++ -O2 -march=native -MMD -MP $(KERNEL) $< -o $@

$(OUT)/%.o: %.cpp Makefile | $(OUT)
	g++ $(FLAGS) -O1 -march=native -MMD -MP -I$(CUDA) -c $< -o $@

$(OUT):
	mkdir -p $@

# Each object depends on the headers that it includes.
-include $(wildcard $(OUT)/*.d)
