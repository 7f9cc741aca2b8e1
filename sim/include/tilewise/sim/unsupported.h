// Stubs that give a clear compile error for unsupported parts of the API.
#pragma once

namespace tilewise::sim::detail {

template <class...>
inline constexpr bool kAlwaysFalse = false;

}  // namespace tilewise::sim::detail

namespace AscendC {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared.
#define TILEWISE_SIM_UNSUPPORTED(Name, reason)                                         \
  template <class T = void, auto..., class... Arguments>                               \
  int Name(Arguments&&...) {                                                           \
    static_assert(tilewise::sim::detail::kAlwaysFalse<T>, #Name reason);               \
    return 0;                                                                          \
  }                                                                                    \
  template <auto First, auto..., class... Arguments>                                   \
  int Name(Arguments&&...) {                                                           \
    static_assert(tilewise::sim::detail::kAlwaysFalse<decltype(First)>, #Name reason); \
    return 0;                                                                          \
  }
#define TILEWISE_SIM_NOT_ON_A2(Name) TILEWISE_SIM_UNSUPPORTED(Name, " is not supported on the A2")
#define TILEWISE_SIM_MISSING(Name) \
  TILEWISE_SIM_UNSUPPORTED(Name, " is not supported by the simulator")
#define TILEWISE_SIM_MISSING_TYPE(Name) \
  struct __attribute__((unavailable(#Name " is not supported by the simulator"))) Name {};
#define TILEWISE_SIM_MISSING_TEMPLATE(Name)                             \
  template <auto First, auto...>                                        \
  struct Name {                                                         \
    static_assert(tilewise::sim::detail::kAlwaysFalse<decltype(First)>, \
                  #Name " is not supported by the simulator");          \
  };
// NOLINTEND(bugprone-macro-parentheses)

TILEWISE_SIM_NOT_ON_A2(Subs)
TILEWISE_SIM_NOT_ON_A2(Divs)
TILEWISE_SIM_NOT_ON_A2(Neg)
TILEWISE_SIM_NOT_ON_A2(Scatter)

TILEWISE_SIM_MISSING(Sort)
TILEWISE_SIM_MISSING(Sort32)
TILEWISE_SIM_MISSING(MrgSort)
TILEWISE_SIM_MISSING(Concat)
TILEWISE_SIM_MISSING(Extract)
TILEWISE_SIM_MISSING(Transpose)
TILEWISE_SIM_MISSING(TransDataTo5HD)
TILEWISE_SIM_MISSING(Broadcast)
TILEWISE_SIM_MISSING(SoftMax)
TILEWISE_SIM_MISSING(LoadData)
TILEWISE_SIM_MISSING(Mmad)
TILEWISE_SIM_MISSING(Fixpipe)
TILEWISE_SIM_MISSING(IBSet)
TILEWISE_SIM_MISSING(IBWait)
TILEWISE_SIM_MISSING(CrossCoreSetFlag)
TILEWISE_SIM_MISSING(CrossCoreWaitFlag)
TILEWISE_SIM_MISSING(PopStackBuffer)

TILEWISE_SIM_MISSING_TYPE(ListTensorDesc)
TILEWISE_SIM_MISSING_TYPE(TransDataTo5HDParams)
TILEWISE_SIM_MISSING_TEMPLATE(TBufPool)
TILEWISE_SIM_MISSING_TEMPLATE(TQueSync)

#undef TILEWISE_SIM_UNSUPPORTED
#undef TILEWISE_SIM_NOT_ON_A2
#undef TILEWISE_SIM_MISSING
#undef TILEWISE_SIM_MISSING_TYPE
#undef TILEWISE_SIM_MISSING_TEMPLATE

}  // namespace AscendC
