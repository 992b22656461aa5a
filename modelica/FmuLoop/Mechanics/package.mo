within FmuLoop;
package Mechanics "Shafts and their loads"
end Mechanics;
