<!--
  Plan classes say which computers can run an app version, and what a task uses there.
  Give a version its class with the plan-class option of `muster version add`.

  This file replaces the built-in classes. The server rereads it when it changes, and keeps
  the last good one if it has an error. Every element is described in docs/reference/plan-classes.md.

  Some words in a name affect the BOINC client. Do not put "opencl", "cuda", "ati" (as in
  "native" or "simulation"), "vbox", "wsl" or "docker" in the name of a class that is not of that kind.
-->
<plan_classes>

    <!-- CPUs. A version without a class uses one core. -->

    <!-- One task on all usable cores, up to 64. The app is told how many on its command line. -->
    <plan_class>
        <name>mt</name>
        <min_ncpus>2</min_ncpus>
        <max_threads>64</max_threads>
        <nthreads_cmdline/>
        <projected_flops_scale>0.99</projected_flops_scale>
    </plan_class>

    <!-- projected_flops_scale ranks each build above simpler ones until their real speeds are measured. -->
    <plan_class>
        <name>sse3</name>
        <cpu_feature>pni</cpu_feature>
        <projected_flops_scale>1.1</projected_flops_scale>
    </plan_class>
    <plan_class>
        <name>avx2</name>
        <cpu_feature>avx2</cpu_feature>
        <cpu_feature>fma</cpu_feature>
        <projected_flops_scale>1.5</projected_flops_scale>
    </plan_class>
    <plan_class>
        <name>avx512</name>
        <cpu_feature>avx512f</cpu_feature>
        <projected_flops_scale>2</projected_flops_scale>
    </plan_class>

    <!-- An app that mostly waits, such as one that reads a sensor. -->
    <plan_class>
        <name>nci</name>
        <avg_ncpus>0.01</avg_ncpus>
        <projected_flops_scale>101</projected_flops_scale>
    </plan_class>

    <!--
      GPUs. Real apps get about a fifth of a card's peak (gpu_peak_flops_scale) and do some of their
      work on the CPU (cpu_frac). Raise min_gpu_ram_mb to what yours needs. To run two tasks on one
      card, add <ngpus>0.5</ngpus>.
    -->

    <!-- Any card from 2014 on (compute capability 5.0), with a driver for CUDA 10 or later. -->
    <plan_class>
        <name>cuda</name>
        <gpu_type>nvidia</gpu_type>
        <cuda/>
        <min_nvidia_compcap>500</min_nvidia_compcap>
        <min_cuda_version>10000</min_cuda_version>
        <min_gpu_ram_mb>512</min_gpu_ram_mb>
        <cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.2</gpu_peak_flops_scale>
    </plan_class>

    <!-- Apps built with CUDA 12, which needs driver 525.60. -->
    <plan_class>
        <name>cuda12</name>
        <gpu_type>nvidia</gpu_type>
        <cuda/>
        <min_nvidia_compcap>500</min_nvidia_compcap>
        <min_cuda_version>12000</min_cuda_version>
        <min_driver_version>52560</min_driver_version>
        <min_gpu_ram_mb>512</min_gpu_ram_mb>
        <cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.21</gpu_peak_flops_scale>
    </plan_class>

    <!-- Apps built with CUDA 13, which needs driver 580 and compute capability 7.5. -->
    <plan_class>
        <name>cuda13</name>
        <gpu_type>nvidia</gpu_type>
        <cuda/>
        <min_nvidia_compcap>705</min_nvidia_compcap>
        <min_cuda_version>13000</min_cuda_version>
        <min_driver_version>58000</min_driver_version>
        <min_gpu_ram_mb>512</min_gpu_ram_mb>
        <cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.22</gpu_peak_flops_scale>
    </plan_class>

    <!-- OpenCL 1.2, for each vendor. Add <double_precision_fp/> if the app computes in doubles. -->
    <plan_class>
        <name>opencl_nvidia</name>
        <gpu_type>nvidia</gpu_type>
        <opencl/>
        <min_opencl_version>102</min_opencl_version>
        <min_gpu_ram_mb>256</min_gpu_ram_mb>
        <cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.14</gpu_peak_flops_scale>
    </plan_class>
    <plan_class>
        <name>opencl_amd</name>
        <gpu_type>amd</gpu_type>
        <opencl/>
        <min_opencl_version>102</min_opencl_version>
        <min_gpu_ram_mb>256</min_gpu_ram_mb>
        <cpu_frac>0.01</cpu_frac>
        <gpu_peak_flops_scale>0.14</gpu_peak_flops_scale>
    </plan_class>
    <plan_class>
        <name>opencl_intel_gpu</name>
        <gpu_type>intel_gpu</gpu_type>
        <opencl/>
        <min_opencl_version>102</min_opencl_version>
        <min_gpu_ram_mb>256</min_gpu_ram_mb>
        <cpu_frac>0.1</cpu_frac>
        <gpu_peak_flops_scale>0.2</gpu_peak_flops_scale>
    </plan_class>
    <plan_class>
        <name>opencl_apple_gpu</name>
        <gpu_type>apple_gpu</gpu_type>
        <opencl/>
        <min_opencl_version>102</min_opencl_version>
        <min_gpu_ram_mb>256</min_gpu_ram_mb>
        <cpu_frac>0.1</cpu_frac>
        <gpu_peak_flops_scale>0.2</gpu_peak_flops_scale>
    </plan_class>

    <!-- Metal, on Apple silicon. -->
    <plan_class>
        <name>apple_gpu</name>
        <gpu_type>apple_gpu</gpu_type>
        <min_metal_support>1</min_metal_support>
        <cpu_frac>0.1</cpu_frac>
        <gpu_peak_flops_scale>0.2</gpu_peak_flops_scale>
    </plan_class>

    <!-- Apps that run in a container, a virtual machine or WSL. -->
    <plan_class>
        <name>docker</name>
        <docker/>
    </plan_class>
    <plan_class>
        <name>vbox64</name>
        <virtualbox/>
        <is64bit/>
        <vm_accel_required/>
    </plan_class>
    <plan_class>
        <name>vbox64_mt</name>
        <virtualbox/>
        <is64bit/>
        <vm_accel_required/>
        <max_threads>64</max_threads>
        <nthreads_cmdline/>
        <projected_flops_scale>0.99</projected_flops_scale>
    </plan_class>
    <plan_class>
        <name>wsl</name>
        <wsl/>
    </plan_class>

    <!--
      Any other coprocessor is named by the <type> that volunteers declare in their cc_config.xml.

    <plan_class>
        <name>asic</name>
        <gpu_type>miner_asic</gpu_type>
        <cpu_frac>0.01</cpu_frac>
    </plan_class>
    -->

</plan_classes>
