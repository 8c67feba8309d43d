package rulecast.peers;

import com.alibaba.csp.sentinel.slotchain.AbstractLinkedProcessorSlot;
import com.alibaba.csp.sentinel.slotchain.DefaultProcessorSlotChain;
import com.alibaba.csp.sentinel.slotchain.ProcessorSlot;
import com.alibaba.csp.sentinel.slotchain.ProcessorSlotChain;
import com.alibaba.csp.sentinel.slotchain.SlotChainBuilder;
import com.alibaba.csp.sentinel.slots.logger.LogSlot;
import com.alibaba.csp.sentinel.spi.SpiLoader;

/** Sentinel's default slot chain without the slot that writes blocked calls to a log. */
public final class UnloggedSlotChain implements SlotChainBuilder {
  @Override
  public ProcessorSlotChain build() {
    ProcessorSlotChain chain = new DefaultProcessorSlotChain();
    for (ProcessorSlot<?> slot : SpiLoader.of(ProcessorSlot.class).loadInstanceListSorted()) {
      if (!(slot instanceof LogSlot)) {
        chain.addLast((AbstractLinkedProcessorSlot<?>) slot);
      }
    }
    return chain;
  }
}
