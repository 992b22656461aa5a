within FmuLoop;
package Machines "Electrical machines"
end Machines;
