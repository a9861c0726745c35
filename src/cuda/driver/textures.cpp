// Entry points for CUDA arrays and for texture and surface objects, in the runtime's terms.
#include <algorithm>

#include "cuda/driver/entry.hpp"

using namespace lanewise::cuda;

namespace {

struct Format {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr Format kFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
};

cudaChannelFormatDesc channels_of(CUarray_format format, unsigned count) {
  const Format* known = std::ranges::find(kFormats, format, &Format::format);
  if (known == std::end(kFormats)) {
    unsupported("a planar, packed or block-compressed texture format",
                "use channels of signed or unsigned integers, or of floats");
  }
  require(count == 1 || count == 2 || count == 4);
  const auto bits = [&](unsigned channel) { return channel < count ? known->bits : 0; };
  return {bits(0), bits(1), bits(2), bits(3), known->kind};
}

void give_format(const cudaChannelFormatDesc& channels, CUarray_format& format, unsigned& count) {
  format = std::ranges::find_if(kFormats, [&](const Format& known) {
             return known.kind == channels.f && known.bits == channels.x;
           })->format;
  count = (channels.x + channels.y + channels.z + channels.w) / channels.x;
}

cudaResourceDesc resource_of(const CUDA_RESOURCE_DESC& given) {
  cudaResourceDesc resource{as<cudaResourceType>(given.resType)};
  const auto& [address, format, count, width, height, pitch] = given.res.pitch2D;
  if (given.resType == CU_RESOURCE_TYPE_PITCH2D) {
    resource.res.pitch2D = {pointer_to(address), channels_of(format, count), width, height, pitch};
  } else if (given.resType == CU_RESOURCE_TYPE_LINEAR) {
    resource.res.linear = {pointer_to(address), channels_of(format, count),
                           given.res.linear.sizeInBytes};
  } else {
    resource.res.array.array = as<cudaArray_t>(given.res.array.hArray);  // or a mipmapped one
  }
  return resource;
}

CUDA_RESOURCE_DESC resource_of(const cudaResourceDesc& given) {
  CUDA_RESOURCE_DESC resource{as<CUresourcetype>(given.resType)};
  if (given.resType < cudaResourceTypeLinear) {
    resource.res.array.hArray = as<CUarray>(given.res.array.array);
    return resource;
  }
  // The size of linear memory stands where a plane's width does.
  const auto& [pointer, channels, width, height, pitch] = given.res.pitch2D;
  auto& plane = resource.res.pitch2D;
  plane.devPtr = as<CUdeviceptr>(pointer);
  plane.width = width;
  plane.height = height;
  plane.pitchInBytes = pitch;
  give_format(channels, plane.format, plane.numChannels);
  return resource;
}

int channel_bits(const Textures& textures, const cudaResourceDesc& resource) {
  if (resource.resType >= cudaResourceTypeLinear) return resource.res.linear.desc.x;
  return textures
      .array(resource.resType == cudaResourceTypeArray
                 ? resource.res.array.array
                 : textures.level(resource.res.mipmap.mipmap, 0))
      .format.x;
}

// Without CU_TRSF_READ_AS_INTEGER, integers of 8 and 16 bits are read as floats.
cudaTextureDesc sampling_of(const CUDA_TEXTURE_DESC& given, int channel_bits) {
  const auto has = [&](unsigned flag) { return (given.flags & flag) != 0 ? 1 : 0; };
  cudaTextureDesc sampling{
      .filterMode = as<cudaTextureFilterMode>(given.filterMode),
      .readMode = has(CU_TRSF_READ_AS_INTEGER) != 0 || channel_bits == 32
                      ? cudaReadModeElementType
                      : cudaReadModeNormalizedFloat,
      .sRGB = has(CU_TRSF_SRGB),
      .normalizedCoords = has(CU_TRSF_NORMALIZED_COORDINATES),
      .maxAnisotropy = given.maxAnisotropy,
      .mipmapFilterMode = as<cudaTextureFilterMode>(given.mipmapFilterMode),
      .mipmapLevelBias = given.mipmapLevelBias,
      .minMipmapLevelClamp = given.minMipmapLevelClamp,
      .maxMipmapLevelClamp = given.maxMipmapLevelClamp,
      .disableTrilinearOptimization = has(CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION),
      .seamlessCubemap = has(CU_TRSF_SEAMLESS_CUBEMAP)};
  std::ranges::transform(given.addressMode, sampling.addressMode,
                         as<cudaTextureAddressMode, CUaddress_mode>);
  std::ranges::copy(given.borderColor, sampling.borderColor);
  return sampling;
}

CUDA_TEXTURE_DESC sampling_of(const cudaTextureDesc& given) {
  const auto flag = [](bool is_set, unsigned bit) { return is_set ? bit : 0; };
  CUDA_TEXTURE_DESC sampling{
      .filterMode = as<CUfilter_mode>(given.filterMode),
      .flags =
          flag(given.readMode == cudaReadModeElementType, CU_TRSF_READ_AS_INTEGER) |
          flag(given.sRGB != 0, CU_TRSF_SRGB) |
          flag(given.normalizedCoords != 0, CU_TRSF_NORMALIZED_COORDINATES) |
          flag(given.disableTrilinearOptimization != 0, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION),
      .maxAnisotropy = given.maxAnisotropy,
      .mipmapFilterMode = as<CUfilter_mode>(given.mipmapFilterMode),
      .mipmapLevelBias = given.mipmapLevelBias,
      .minMipmapLevelClamp = given.minMipmapLevelClamp,
      .maxMipmapLevelClamp = given.maxMipmapLevelClamp};
  std::ranges::transform(given.addressMode, sampling.addressMode,
                         as<CUaddress_mode, cudaTextureAddressMode>);
  std::ranges::copy(given.borderColor, sampling.borderColor);
  return sampling;
}

}  // namespace

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* given) {
  return drive(Needs::context, [&](VirtualDevice& device) {
    const auto& [width, height, depth, format, count, flags] = pointee(given);
    require(array != nullptr);
    *array = as<CUarray>(
        device.textures().create_array(channels_of(format, count), {width, height, depth}, flags));
  });
}

CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* given) {
  if (given == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_ARRAY3D_DESCRIPTOR whole{given->Width, given->Height, 0, given->Format,
                                      given->NumChannels};
  return cuArray3DCreate_v2(array, &whole);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* mipmap, const CUDA_ARRAY3D_DESCRIPTOR* given,
                                unsigned levels) {
  return drive(Needs::context, [&](VirtualDevice& device) {
    const auto& [width, height, depth, format, count, flags] = pointee(given);
    require(mipmap != nullptr);
    *mipmap = as<CUmipmappedArray>(device.textures().create_mipmap(
        channels_of(format, count), {width, height, depth}, levels, flags));
  });
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* description, CUarray handle) {
  return drive(Needs::device, [&](VirtualDevice& device) {
    const Array& array = device.textures().array(as<cudaArray_t>(handle));
    pointee(description).Width = array.extent.width;
    description->Height = array.extent.height;
    description->Depth = array.extent.depth;
    description->Flags = array.flags;
    give_format(array.format, description->Format, description->NumChannels);
  });
}

CUresult cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* description, CUarray handle) {
  return drive(Needs::device, [&](VirtualDevice& device) {
    const Array& array = device.textures().array(as<cudaArray_t>(handle));
    pointee(description).Width = array.extent.width;
    description->Height = array.extent.height;
    give_format(array.format, description->Format, description->NumChannels);
  });
}

CUresult cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* given,
                           const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  return drive(Needs::context, [&](VirtualDevice& device) {
    require(object != nullptr);
    if (view != nullptr) unsupported("a texture's resource view", "pass null for the view");
    const cudaResourceDesc resource = resource_of(pointee(given));
    *object = device.textures().create_object(
        {resource, sampling_of(pointee(sampling), channel_bits(device.textures(), resource))});
  });
}

CUresult cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* given) {
  return drive(Needs::context, [&](VirtualDevice& device) {
    require(object != nullptr);
    *object = device.textures().create_object({resource_of(pointee(given))});
  });
}

CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject object) {
  return drive(Needs::device, [&](VirtualDevice& device) {
    pointee(resource) = resource_of(device.textures().object(object, false).resource);
  });
}

CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampling, CUtexObject object) {
  return drive(Needs::device, [&](VirtualDevice& device) {
    pointee(sampling) = sampling_of(*device.textures().object(object, false).sampling);
  });
}

CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject object) {
  return drive(Needs::device, [&](VirtualDevice& device) {
    pointee(resource) = resource_of(device.textures().object(object, true).resource);
  });
}
